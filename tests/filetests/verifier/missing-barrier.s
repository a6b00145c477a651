; A card mark follows the store.
method c2 (Ljava/lang/Object;Ljava/lang/Object;)V gc=serial
    shr rdx, 3
    mov dword ptr [rsi+0x10], edx
    shr rsi, 9
    mov byte ptr [r11+rsi], 0
    return

method c2 (Ljava/lang/Object;Ljava/lang/Object;)V gc=serial
    shr rdx, 3
    mov dword ptr [rsi+0x10], edx  ; error: missing-barrier
    return

; The card is that of another object.
method c2 (Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;)V gc=serial
    shr rdx, 3
    mov dword ptr [rsi+0x10], edx  ; error: missing-barrier
    shr rcx, 9
    mov byte ptr [r11+rcx], 0
    return

; A safepoint falls between the store and its card mark.
method c2 (Ljava/lang/Object;Ljava/lang/Object;)V gc=serial
    mov rbp, rsi
    shr rdx, 3
    mov dword ptr [rsi+0x10], edx  ; error: missing-barrier
    call ()V {rbp=Oop}
    shr rbp, 9
    mov r11, 0x7f0000200000
    mov byte ptr [r11+rbp], 0
    return

; A null needs no card mark.
method c2 ([Ljava/lang/Object;)V gc=serial
    mov dword ptr [rsi+0x10], r12d
    return

; Nor does a new object, until the next safepoint.
method c2 (Ljava/lang/Object;)V gc=serial
    mov rbp, rsi
    mov esi, 0x1000
    call "_new_instance_Java" {rbp=Oop}
    shr rbp, 3
    mov dword ptr [rax+0x10], ebp
    return

method c2 (Ljava/lang/Object;)V gc=serial
    mov rbp, rsi
    mov esi, 0x1000
    call "_new_instance_Java" {rbp=Oop}
    mov rbx, rax
    poll {rbx=Oop rbp=Oop}
    shr rbp, 3
    mov dword ptr [rbx+0x10], ebp  ; error: missing-barrier
    return

; G1's pre-barrier enqueues the old value while marking is active.
method c1 ([Ljava/lang/Object;)V gc=g1
    cmp byte ptr [r15+0x38], 0
    je store
    mov edi, dword ptr [rsi+0x10]
    shl rdi, 3
    mov qword ptr [rsp], rdi
    call "g1_pre_barrier_slow"
store:
    xor edx, edx
    mov dword ptr [rsi+0x10], edx
    return

; It enqueues another element.
method c1 ([Ljava/lang/Object;)V gc=g1
    cmp byte ptr [r15+0x38], 0
    je store
    mov edi, dword ptr [rsi+0x14]
    shl rdi, 3
    mov qword ptr [rsp], rdi
    call "g1_pre_barrier_slow"
store:
    xor edx, edx
    mov dword ptr [rsi+0x10], edx  ; error: missing-barrier
    return

; A safepoint falls between the pre-barrier and the store.
method c1 ([Ljava/lang/Object;)V gc=g1
    cmp byte ptr [r15+0x38], 0
    je store
    mov edi, dword ptr [rsi+0x10]
    shl rdi, 3
    mov qword ptr [rsp], rdi
    call "g1_pre_barrier_slow"
store:
    xor edx, edx
    poll {rsi=Oop}
    mov dword ptr [rsi+0x10], edx  ; error: missing-barrier
    return
